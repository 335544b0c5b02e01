package example;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;

/** A row whose key MyBatis-Plus generates. */
public class Purchase {
    @TableId(type = IdType.ASSIGN_ID)
    Long id;
    String item = "tea";
}
